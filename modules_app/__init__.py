"""addon-operator modules: a chart, hooks and layered values."""
