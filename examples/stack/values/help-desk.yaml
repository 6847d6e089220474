headline: We answer within a day
