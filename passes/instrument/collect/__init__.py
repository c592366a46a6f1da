"""Makes a function record its variables, by dotted name, and their derivatives.

`names` says what each variable is called, `sites` finds where each gets a value and lets a
`Recorder` emit code there, `log` is the recorder that keeps the values, and `collection` joins
them. `profile` is another recorder, for `adsil report`.
"""
