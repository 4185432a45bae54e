"""Second opinions: a share of what was decided goes to somebody else, who answers before seeing the decision."""
