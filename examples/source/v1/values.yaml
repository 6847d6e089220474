tidesEnabled: true
