"""Building and copying IR."""
