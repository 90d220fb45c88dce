"""The grid protocol: imitate the expert on 18 jumping tasks, then evaluate on the other 268."""
