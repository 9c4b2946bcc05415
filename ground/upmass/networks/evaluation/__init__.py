"""`upmass evaluate`: `data` and `labels` read the user's files, `judging` runs both networks on them, and
`pictures` draws where they differ. `report` has the result, and imports nothing slow."""
