"""Pictures of terms, stage graphs and e-graphs, for notebooks. Each file makes a `Diagram` of one of them."""
