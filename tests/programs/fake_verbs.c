/* A libibverbs that does nothing, so that a call's whole cost is the probe's. With -DUNKNOWN it stands for a later
 * release, whose pointers lead nowhere that the probe knows. */
#include <infiniband/verbs.h>
#undef ibv_reg_mr

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *found) { return 0; }
static struct ibv_device device = {.name = "fake0"};
static struct ibv_context context = {.device = &device, .ops.poll_cq = poll_cq};
static struct ibv_mr region;

#ifdef UNKNOWN
struct ibv_context *ibv_open_device(struct ibv_device *wanted) { return (void *)8; }
#else
struct ibv_context *ibv_open_device(struct ibv_device *wanted) { return &context; }
#endif
struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *at, size_t bytes, int access) { return &region; }
int ibv_dereg_mr(struct ibv_mr *mr) { return 0; }
