"""Groups tokens by expert, in whole blocks."""
