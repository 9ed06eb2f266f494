"""What is timed, each in a process of its own. Only `ours` and `loader` may import Tickercast."""
