{% macro layer(class) %}
<layer class="{{ class }}" enabled="1" pass="0" locked="0">
  <Option type="Map">
    {% for name, value in kwargs.items() %}
    <Option type="QString" name="{{ name }}" value="{{ value }}"/>
    {% endfor %}
  </Option>
  {{ caller() if caller }}
</layer>
{% endmacro %}
<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology|Labeling" labelsEnabled="1">
  <renderer-v2 type="singleSymbol">
    <symbols>
      {% if kind == "MultiPolygon" %}
      <symbol name="0" type="fill" alpha="1">
        {{ layer("SimpleFill", color=colour ~ ",50", style="no" if zones else "solid",
                 outline_color=colour ~ ",255", outline_width=0.4 if zones else 0.25,
                 outline_style="dash" if zones else "solid") }}
      </symbol>
      {% elif kind == "Point" %}
      <symbol name="0" type="marker" alpha="1">
        {{ layer("SimpleMarker", color=colour ~ ",255", size=1.8, outline_style="no") }}
      </symbol>
      {% else %}
      <symbol name="0" type="line" alpha="1">
        {{ layer("SimpleLine", line_color=colour ~ ",255", line_width=0.35) }}
        {% call layer("MarkerLine", placement="lastvertex", rotate=1) %}
        <symbol name="@0@1" type="marker" alpha="1">
          {{ layer("SimpleMarker", name="filled_arrowhead", color=colour ~ ",255", size=3,
                   outline_style="no") }}
        </symbol>
        {% endcall %}
      </symbol>
      {% endif %}
    </symbols>
  </renderer-v2>
  <labeling type="simple">
    <settings>
      <text-style fieldName="{{ label }}" isExpression="1" fontSize="9" fontWeight="75"
          textColor="{{ colour }},255" textOpacity="1" allowHtml="0">
        <text-buffer bufferDraw="1" bufferSize="0.8" bufferColor="255,255,255,255" bufferOpacity="1"/>
      </text-style>
      <placement placement="{{ 2 if kind == 'LineString' else 0 }}" placementFlags="10"/>
      <rendering drawLabels="1" obstacle="0" displayAll="{{ 0 if zones else 1 }}"/>
    </settings>
  </labeling>
</qgis>
