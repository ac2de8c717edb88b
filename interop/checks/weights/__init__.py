"""How a port may hold a model's weights: under other names, turned, packed or split."""
