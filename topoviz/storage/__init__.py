"""Cache paths, atomic writes, hashing, and the versioned archive format."""
