"""The definitions that users write, and all that follows from them. It reads definition files and does no other I/O."""
