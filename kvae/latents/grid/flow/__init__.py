"""The prior of a grid, which is learned by flow matching. docs/photographs.md has the guide."""
