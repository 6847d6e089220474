"""Executables that follow the protocol of deckhouse/module-sdk. Each holds several hooks."""
