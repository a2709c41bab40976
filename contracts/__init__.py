"""What users declare, and everything that follows from it without touching their data stores."""
