"""Forward mode: each active value carries a tangent."""
