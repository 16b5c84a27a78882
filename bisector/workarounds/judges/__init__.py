"""Each symptom has a judge, which says whether a remedy works and proves it."""
