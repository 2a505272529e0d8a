"""What the panels of one viewer share, and the work that runs behind them."""
