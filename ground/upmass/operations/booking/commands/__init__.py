"""The windows that each command wants. Nothing here changes anything."""
