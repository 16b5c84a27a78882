# /// script
# requires-python = "==3.11.*"
# dependencies = ["lib==1.2"]
# ///

# Shrunk by bisector. It shows: KeyError in work: 'weights'
import lib
lib.work()
