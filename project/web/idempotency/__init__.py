"""A form or an API request that is sent twice acts once."""
