"""The data path from blocks to hits, predictions, the safety supervisor and the sinks. It does no I/O of its own."""
