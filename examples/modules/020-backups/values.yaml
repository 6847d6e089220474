backups:
  bucket: harbour-backups
  schedule: "30 2 * * *"
