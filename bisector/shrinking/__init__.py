"""Make a case smaller while it still fails on one side and passes on the other."""
