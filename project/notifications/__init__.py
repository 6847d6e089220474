"""Messages to other systems about failures and questions: their endpoints, outbox and delivery."""
