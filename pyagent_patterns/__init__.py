"""Make a model's output meet a bar: draft, judge, revise."""
