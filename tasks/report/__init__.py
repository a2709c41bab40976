"""What `status` prints and `report` draws. No text that a file's cells may have gone into is passed on."""
