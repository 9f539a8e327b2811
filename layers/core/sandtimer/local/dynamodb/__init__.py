"""As much of DynamoDB as the store uses, on SQLite, so that the local server runs the same store code as AWS does."""
