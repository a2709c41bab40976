"""What the mappings made of a file's rows, held until the batch is written."""
