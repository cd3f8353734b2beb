// Kineto includes roctracer's HIP header, which must agree with this HIP's own.
#include <roctracer.h>
#include <roctracer_hip.h>

roctracer_status_t probe() { return roctracer_enable_domain_activity(ACTIVITY_DOMAIN_HIP_OPS); }
