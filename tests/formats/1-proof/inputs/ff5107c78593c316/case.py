import lib
lib.work()
