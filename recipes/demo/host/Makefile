WRAPPER = third_party/wrapper
KERNELS = $(WRAPPER)/kernels
SOURCES = host.c $(WRAPPER)/wrapper.c $(KERNELS)/kernels.c

# Aligned functions keep an edit to one kernel from changing the speed of the next. Fused
# multiply-adds are off so that every architecture runs the same chains of operations.
FLAGS = -O2 -Wall -fPIC -falign-functions=64 -ffp-contract=off

build/libhost.so: $(SOURCES) $(WRAPPER)/wrapper.h $(KERNELS)/kernels.h Makefile
	mkdir -p build
	$(CC) $(FLAGS) -I$(WRAPPER) -I$(KERNELS) -shared -o $@ $(SOURCES)
