"""The parts of `sweep.py`. Libraries are imported inside functions, once their thread counts have been set."""
