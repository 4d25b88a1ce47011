"""What administrators add to the model over the wire: namespaces, qualifiers, classes and static instances."""
