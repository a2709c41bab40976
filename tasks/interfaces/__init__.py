"""Reading records through interfaces, and the views of the approved ones."""
