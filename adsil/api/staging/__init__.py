"""What each transform does, as code that emits IR. It is the same inside compiled code and out."""
