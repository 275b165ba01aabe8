"""From scores and outcomes to loss, residual and curvature. Never sees X."""
