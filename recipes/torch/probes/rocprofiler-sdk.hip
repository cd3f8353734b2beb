// Kineto includes rocprofiler-sdk's headers, which must agree with this HIP's and HSA's own.
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/rocprofiler.h>

rocprofiler_status_t probe(rocprofiler_context_id_t *context) {
  return rocprofiler_create_context(context);
}
