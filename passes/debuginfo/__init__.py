"""Debug names of derivatives: choosing them, binding them, and keeping them true in every pass."""
