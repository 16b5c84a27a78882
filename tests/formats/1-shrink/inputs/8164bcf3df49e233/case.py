import lib
print('start')
lib.work()
