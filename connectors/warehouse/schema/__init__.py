"""The warehouse's tables and views, and the changes that bring them up to date."""
