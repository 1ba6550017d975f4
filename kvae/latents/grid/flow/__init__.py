"""The prior of a grid, which is learned by flow matching. docs/drawing.md has the guide."""
