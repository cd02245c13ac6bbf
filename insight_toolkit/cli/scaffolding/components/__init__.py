"""The component of each kind that a new plugin starts from. `Template` is replaced by its class name."""
