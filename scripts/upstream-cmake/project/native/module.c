#include <Python.h>

const char *launch_kernel(void);

static PyObject *launch(PyObject *module, PyObject *unused) {
  return PyUnicode_FromString(launch_kernel());
}

static PyMethodDef methods[] = {{"launch", launch, METH_NOARGS, NULL}, {NULL}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", NULL, -1, methods};

PyMODINIT_FUNC PyInit__C(void) { return PyModule_Create(&definition); }
