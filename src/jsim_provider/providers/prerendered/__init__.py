"""Jobs' properties as XML, made ahead and kept on disk, so that the first listing is as quick as any.

It is derived data. Whatever of it is missing, damaged or out of date is passed over, and made again.
"""
