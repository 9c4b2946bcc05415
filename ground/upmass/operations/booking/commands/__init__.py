"""Works out which runs each command wants. Nothing in this package books or cancels anything."""
