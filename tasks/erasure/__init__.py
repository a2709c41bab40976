"""Erasure: finding all that is stored of a subject, purging it, and keeping its later rows out."""
