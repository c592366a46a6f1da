"""Python's data model: containers, instances, attributes, operators and iteration."""
