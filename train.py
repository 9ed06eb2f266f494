"""The same as `tickercast train`."""

from tickercast.cli.main import run

if __name__ == "__main__":
    run("train")
