/* The part of the provider that needs the server's headers. It starts Python, and turns each CMPI call into a Call.
 *
 * The build defines JSIM_PYTHON, the interpreter whose environment has jsim, and JSIM_LIBPYTHON, its library.
 * Function tables are filled by position, for the servers' headers do not agree on the names of their members.
 */

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <cmpidt.h>
#include <cmpift.h>

static void jsim_answer(Call *call);

/* What Python asks of the server */

static const char *server_name(const CMPIBroker *b) { return b->bft->brokerName; }
static void *new_string(const CMPIBroker *b, const char *text) { return b->eft->newString(b, text, NULL); }
static void *new_datetime(const CMPIBroker *b, const char *text) { return b->eft->newDateTimeFromChars(b, text, NULL); }
static void *new_array(const CMPIBroker *b, CMPICount size, CMPIType type) { return b->eft->newArray(b, size, type, NULL); }
static void *new_path(const CMPIBroker *b, const char *ns, const char *name) { return b->eft->newObjectPath(b, ns, name, NULL); }
static void *new_instance(const CMPIBroker *b, const CMPIObjectPath *path) { return b->eft->newInstance(b, path, NULL); }
static void *clone_instance(const CMPIInstance *i) { return i->ft->clone(i, NULL); }
static void *path_of(const CMPIInstance *i) { return i->ft->getObjectPath(i, NULL); }
static void release(CMPIString *object) { object->ft->release(object); /* at the same place in every type's table */ }

static int set_element(CMPIArray *a, CMPICount at, const CMPIValue *v, CMPIType t) { return a->ft->setElementAt(a, at, v, t).rc; }
static int set_key(CMPIObjectPath *p, const char *name, const CMPIValue *v, CMPIType t) { return p->ft->addKey(p, name, v, t).rc; }
static int set_property(CMPIInstance *i, const char *name, const CMPIValue *v, CMPIType t) { return i->ft->setProperty(i, name, v, t).rc; }
static int set_argument(CMPIArgs *a, const char *name, const CMPIValue *v, CMPIType t) { return a->ft->addArg(a, name, v, t).rc; }
static int set_property_filter(CMPIInstance *i, const char **names) { return i->ft->setPropertyFilter(i, names, NULL).rc; }

static const char *text_of(const CMPIString *s) { return s ? s->ft->getCharPtr(s, NULL) : NULL; }
static const char *datetime_text(const CMPIDateTime *d) { return text_of(d->ft->getStringFormat(d, NULL)); }
static const char *class_of(const CMPIObjectPath *p) { return text_of(p->ft->getClassName(p, NULL)); }
static const char *namespace_of(const CMPIObjectPath *p) { return text_of(p->ft->getNameSpace(p, NULL)); }
static CMPICount count_elements(const CMPIArray *a) { return a->ft->getSize(a, NULL); }
static CMPICount count_keys(const CMPIObjectPath *p) { return p->ft->getKeyCount(p, NULL); }
static CMPICount count_properties(const CMPIInstance *i) { return i->ft->getPropertyCount(i, NULL); }
static CMPICount count_arguments(const CMPIArgs *a) { return a->ft->getArgCount(a, NULL); }
static void get_element(const CMPIArray *a, CMPICount at, CMPIData *data) { *data = a->ft->getElementAt(a, at, NULL); }

static const char *get_key(const CMPIObjectPath *path, CMPICount at, CMPIData *data) {
    CMPIString *name = NULL;
    *data = path->ft->getKeyAt(path, at, &name, NULL);
    return text_of(name);
}

static const char *get_property(const CMPIInstance *instance, CMPICount at, CMPIData *data) {
    CMPIString *name = NULL;
    *data = instance->ft->getPropertyAt(instance, at, &name, NULL);
    return text_of(name);
}

static const char *get_argument(const CMPIArgs *arguments, CMPICount at, CMPIData *data) {
    CMPIString *name = NULL;
    *data = arguments->ft->getArgAt(arguments, at, &name, NULL);
    return text_of(name);
}

static const char *principal_of(const CMPIContext *context) {
    CMPIStatus status = {CMPI_RC_OK, NULL};
    CMPIData entry = context->ft->getEntry(context, CMPIPrincipal, &status);
    if (status.rc != CMPI_RC_OK || entry.state != CMPI_goodValue || entry.type != CMPI_string)
        return NULL;
    return text_of(entry.value.string);
}

static int return_instance(const CMPIResult *r, const CMPIInstance *i) { return r->ft->returnInstance(r, i).rc; }
static int return_path(const CMPIResult *r, const CMPIObjectPath *p) { return r->ft->returnObjectPath(r, p).rc; }
static int return_value(const CMPIResult *r, const CMPIValue *v, CMPIType t) { return r->ft->returnData(r, v, t).rc; }
static int return_done(const CMPIResult *r) { return r->ft->returnDone(r).rc; }

static void *context_for_thread(const CMPIBroker *b, const CMPIContext *c) { return b->bft->prepareAttachThread(b, c); }
static int attach_thread(const CMPIBroker *b, const CMPIContext *c) { return b->bft->attachThread(b, c).rc; }
static int detach_thread(const CMPIBroker *b, const CMPIContext *c) { return b->bft->detachThread(b, c).rc; }

static int deliver_indication(const CMPIBroker *b, const CMPIContext *c, const char *ns, const CMPIInstance *i) {
    return b->bft->deliverIndication(b, c, ns, i).rc;
}

/* Python */

static int has_python;

/* As the interpreter would start, so that it finds its virtual environment, but deaf to the server's variables. */
static void start_python(void) {
    PyPreConfig early;
    PyConfig config;
    if (Py_IsInitialized()) { /* by another of the server's providers */
        has_python = 1;
        return;
    }
    dlopen(JSIM_LIBPYTHON, RTLD_NOW | RTLD_GLOBAL); /* extension modules look for its symbols */
    PyPreConfig_InitIsolatedConfig(&early);
    early.utf8_mode = 1;
    if (PyStatus_Exception(Py_PreInitialize(&early)))
        return;
    PyConfig_InitIsolatedConfig(&config);
    PyConfig_SetBytesString(&config, &config.executable, JSIM_PYTHON);
    has_python = !PyStatus_Exception(Py_InitializeFromConfig(&config));
    PyConfig_Clear(&config);
    if (has_python)
        PyEval_SaveThread();
}

/* What the server asks of Python */

typedef struct {
    const CMPIBroker *broker;
    char *name;
} Provider;

/* A call has failed unless Python says otherwise, so that no fault reads as an empty list. */
static CMPIStatus ask(const Provider *provider, Call call) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_python);
    call.broker = provider->broker;
    call.provider = provider->name;
    call.status = CMPI_RC_ERR_FAILED;
    if (has_python)
        jsim_answer(&call);
    if (call.status == CMPI_RC_ERR_FAILED && !call.message)
        call.message = new_string(call.broker, "jsim's provider can't start in " JSIM_PYTHON ". Let the server's "
                                               "account read that environment, or build the provider again; "
                                               "then restart the server");
    return (CMPIStatus){call.status, call.message};
}

#define ASK(name, ...) return ask(mi->hdl, (Call){.operation = name, .context = context, __VA_ARGS__})
#define REQUEST const CMPIContext *context, const CMPIResult *result, const CMPIObjectPath *path
#define ANSWER(name, ...) ASK(name, .result = result, .path = path, __VA_ARGS__)

static CMPIStatus clean_up(CMPIInstanceMI *mi, const CMPIContext *context, CMPIBoolean is_terminating) {
    ASK("clean_up", .is_terminating = is_terminating);
}

static CMPIStatus enumerate_names(CMPIInstanceMI *mi, REQUEST) {
    ANSWER("enumerate_names");
}

static CMPIStatus enumerate_instances(CMPIInstanceMI *mi, REQUEST, const char **properties) {
    ANSWER("enumerate_instances", .properties = properties);
}

static CMPIStatus get_instance(CMPIInstanceMI *mi, REQUEST, const char **properties) {
    ANSWER("get_instance", .properties = properties);
}

static CMPIStatus create_instance(CMPIInstanceMI *mi, REQUEST, const CMPIInstance *instance) {
    ANSWER("create_instance", .instance = instance);
}

static CMPIStatus modify_instance(CMPIInstanceMI *mi, REQUEST, const CMPIInstance *instance, const char **properties) {
    ANSWER("modify_instance", .instance = instance, .properties = properties);
}

static CMPIStatus delete_instance(CMPIInstanceMI *mi, REQUEST) {
    ANSWER("delete_instance");
}

static CMPIStatus exec_query(CMPIInstanceMI *mi, REQUEST, const char *query, const char *language) {
    ANSWER("exec_query", .query = query, .language = language);
}

static CMPIStatus associators(CMPIAssociationMI *mi, REQUEST, const char *association, const char *result_class,
                              const char *role, const char *result_role, const char **properties) {
    ANSWER("associators", .result_class = result_class, .role = role, .result_role = result_role, .properties = properties);
}

static CMPIStatus associator_names(CMPIAssociationMI *mi, REQUEST, const char *association, const char *result_class,
                                   const char *role, const char *result_role) {
    ANSWER("associator_names", .result_class = result_class, .role = role, .result_role = result_role);
}

static CMPIStatus references(CMPIAssociationMI *mi, REQUEST, const char *association, const char *role,
                             const char **properties) {
    ANSWER("references", .role = role, .properties = properties);
}

static CMPIStatus reference_names(CMPIAssociationMI *mi, REQUEST, const char *association, const char *role) {
    ANSWER("reference_names", .role = role);
}

static CMPIStatus invoke_method(CMPIMethodMI *mi, REQUEST, const char *method, const CMPIArgs *inputs, CMPIArgs *outputs) {
    ANSWER("invoke_method", .method = method, .inputs = inputs, .outputs = outputs);
}

#define FILTER CMPIIndicationMI *mi, const CMPIContext *context, const CMPISelectExp *filter, const char *class_name, \
               const CMPIObjectPath *path

static CMPIStatus authorize_filter(FILTER, const char *owner) {
    return (CMPIStatus){CMPI_RC_OK, NULL}; /* activation decides, for OpenPegasus never asks this */
}

static CMPIStatus must_poll(FILTER) {
    return (CMPIStatus){CMPI_RC_ERR_NOT_SUPPORTED, NULL};
}

static CMPIStatus activate_filter(FILTER, CMPIBoolean is_first) {
    ASK("activate_filter", .filter = filter, .path = path);
}

static CMPIStatus deactivate_filter(FILTER, CMPIBoolean is_last) {
    ASK("deactivate_filter", .filter = filter, .path = path);
}

static CMPIStatus enable_indications(CMPIIndicationMI *mi, const CMPIContext *context) {
    ASK("enable_indications");
}

static CMPIStatus disable_indications(CMPIIndicationMI *mi, const CMPIContext *context) {
    ASK("disable_indications");
}

#define TABLE_START CMPICurrentVersion, CMPICurrentVersion, "jsim", (void *)clean_up

static CMPIInstanceMIFT Instance_table = {
    TABLE_START, enumerate_names, enumerate_instances, get_instance, create_instance, modify_instance, delete_instance,
    exec_query,
};
static CMPIAssociationMIFT Association_table = {TABLE_START, associators, associator_names, references, reference_names};
static CMPIMethodMIFT Method_table = {TABLE_START, invoke_method};
static CMPIIndicationMIFT Indication_table = {
    TABLE_START, authorize_filter, must_poll, activate_filter, deactivate_filter, enable_indications, disable_indications,
};

/* The server names the provider that it wants. Each class has its own, so a provider knows whom it answers for. */
#define FACTORY(Kind)                                                                                                  \
    CMPI##Kind##MI *_Generic_Create_##Kind##MI(const CMPIBroker *broker, const CMPIContext *context, const char *name, \
                                               CMPIStatus *status) {                                                   \
        struct { CMPI##Kind##MI mi; Provider provider; } *made = malloc(sizeof *made);                                 \
        if (status)                                                                                                    \
            *status = (CMPIStatus){made ? CMPI_RC_OK : CMPI_RC_ERR_FAILED, NULL};                                      \
        if (!made)                                                                                                     \
            return NULL;                                                                                               \
        made->provider = (Provider){broker, strdup(name)};                                                             \
        made->mi = (CMPI##Kind##MI){&made->provider, &Kind##_table};                                                   \
        return &made->mi;                                                                                              \
    }

FACTORY(Instance)
FACTORY(Association)
FACTORY(Method)
FACTORY(Indication)
