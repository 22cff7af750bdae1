{# dbt's own list has only the grants that its role made, and those on a summary are recorded as its owner's. #}
{% macro sync_grants(relation) %}
  {% set listed = config.get('grants') %}
  {% if listed %}
    {% set present = run_query(
      "SELECT g.privilege_type, CASE g.grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(g.grantee) END,"
      ~ " CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END FROM pg_class c, aclexplode(c.relacl) g"
      ~ " WHERE c.oid = to_regclass(" ~ summaryctl.name_of(relation) ~ ") AND g.grantee <> c.relowner AND g.grantor = c.relowner") %}
    {% set wanted = [] %}
    {% for privilege, roles in listed.items() %}
      {% for role in ([roles] if roles is string else roles) %}
        {% do wanted.append([privilege | lower, role.strip('"') | lower]) %}
      {% endfor %}
    {% endfor %}
    {% for row in present.rows if [row[0] | lower, row[1] | lower] not in wanted and ['all', row[1] | lower] not in wanted %}
      {% call statement('revoke') %} REVOKE {{ row[0] }} ON {{ relation }} FROM {{ row[2] }} CASCADE {% endcall %}
    {% endfor %}
    {% do apply_grants(relation, listed, should_revoke=false) %}
  {% endif %}
{% endmacro %}
