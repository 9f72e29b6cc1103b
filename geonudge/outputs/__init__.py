"""What a run hands to a planner: GIS files, styles, plots and the report."""
